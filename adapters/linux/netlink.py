"""List the links, addresses and routes of a network namespace, as netlink tells them."""

import fcntl
import json
import os

from adapters.linux.syscalls import CLONE_NEWNET, CLONE_NEWUSER, setns
from attest.evidence import Network

_NS_GET_USERNS = 0xB701
_IFF_UP = 1


def network_of(pid: int) -> Network:
    read, write = os.pipe()
    # Only a process with one thread may enter a user namespace.
    if (child := os.fork()) == 0:
        try:
            network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
            setns(fcntl.ioctl(network, _NS_GET_USERNS), CLONE_NEWUSER)
            setns(network, CLONE_NEWNET)
            os.write(write, json.dumps(own_network()).encode())
        finally:
            os._exit(0)
    os.close(write)
    with open(read, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    if not answer:
        raise OSError("netlink did not answer in the sandbox's network namespace")
    return Network(*json.loads(answer))


def own_network() -> Network:
    from pyroute2 import IPRoute

    with IPRoute() as netlink:
        links = {link["index"]: link for link in netlink.get_links()}
        names = {index: link.get("IFLA_IFNAME") for index, link in links.items()}
        addresses = [(each.get("IFA_ADDRESS"), names.get(each["index"], "?")) for each in netlink.get_addr()]
        routes = [
            (f"{route.get('RTA_DST') or 'default'}/{route['dst_len']}", names.get(route.get("RTA_OIF"), "?"))
            for route in netlink.get_routes()
        ]
    return Network(
        {names[index]: bool(link["flags"] & _IFF_UP) for index, link in links.items()}, addresses, routes
    )
