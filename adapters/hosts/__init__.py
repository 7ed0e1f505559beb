"""Agent hosts: each adapter only translates."""
