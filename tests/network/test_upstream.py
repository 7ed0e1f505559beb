import base64

import pytest

from adapters.network.upstream import Upstreams
from policy.errors import Refusal
from support.egress import Harness
from support.servers import Site, upstream_proxy

LOGIN = base64.b64encode(b"me:p@ss").decode()


def test_the_upstream_sees_only_what_is_allowed_and_gets_the_login(echoing):
    options = {"allow": ["site.test"], "upstream": "http://me:p%40ss@corp.test:3128"}
    with (
        upstream_proxy(echoing) as corp,
        Harness(corp, names={"corp.test": ["10.0.0.1"]}, **options) as proxy,
    ):
        assert proxy.fetch("http://site.test/a").text == "upstream fetched site.test"
        sock = proxy.tunnel("site.test:443")
        sock.sendall(b"ping")
        assert sock.recv(4) == b"ping"
        assert proxy.fetch("http://other.test/").status == 403
        assert " 403 " in proxy.ask_tunnel("other.test:443")[1]
        assert proxy.fetch("http://corp.test:3128/").status == 403
    assert [seen.target for seen in corp.requests] == ["http://site.test/a", "site.test:443"]
    assert {seen.headers["Proxy-Authorization"] for seen in corp.requests} == {f"Basic {LOGIN}"}
    assert set(proxy.resolved) == {"corp.test"}
    assert "ss@" not in str(proxy.env)


def test_the_upstreams_refusal_is_explained_without_its_login():
    def refuse(handler):
        handler.reply(str(handler.headers).encode(), 407)

    with (
        Site(refuse) as corp,
        Harness(corp, allow=["site.test"], upstream="http://me:p@ss@corp.test") as proxy,
    ):
        assert "the upstream proxy answered 407" in proxy.ask_tunnel("site.test:443")[1]
        assert "Basic [redacted]" in proxy.fetch("http://site.test/").text


def test_a_proxy_that_cannot_be_used_is_never_bypassed(site, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://me:secret@corp.test:1080")
    with Harness(site, allow=["site.test"]) as proxy:
        text = proxy.fetch("http://site.test/").text
    assert "ALL_PROXY does not name an HTTP proxy" in text
    assert ("secret" in text, proxy.dialled) == (False, [])
    with pytest.raises(Refusal, match=r"network\.upstream does not name"):
        Upstreams("socks5://corp.test", [], {})


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "a.test", False),
        ("", "localhost", True),
        ("", "app.localhost", True),
        ("*", "a.test", True),
        ("<local>, A.test", "a.test", True),
        ("a.test", "b.a.test", True),
        (".a.test", "b.a.test", True),
        ("*.a.test", "b.a.test", True),
        ("a.test", "nota.test", False),
        ("a.test:8443", "a.test", False),
        ("10.0.0.0/8", "10.1.1.1", True),
    ],
)
def test_no_proxy_is_read_as_other_programs_read_it(no_proxy, host, direct):
    upstreams = Upstreams(None, [], {"https_proxy": "corp.test:3128", "NO_PROXY": no_proxy})
    assert (upstreams.choose(host, 443, plain=False) is None) is direct


def test_settings_come_before_variables_and_each_variable_serves_its_own_scheme():
    environ = {"HTTP_PROXY": "http://plain.test", "HTTPS_PROXY": "http://tunnel.test"}
    chosen = [Upstreams(None, [], environ).choose("a.test", 80, plain=plain).host for plain in (True, False)]
    assert chosen == ["plain.test", "tunnel.test"]
    configured = Upstreams("http://set.test", ["b.test"], environ)
    assert configured.choose("a.test", 80, plain=True).host == "set.test"
    assert configured.choose("b.test", 80, plain=True) is None
