"""Where a Ray cluster listens."""

import ipaddress
from typing import NamedTuple, Self
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = urlsplit(f"//{text.strip()}")
        if not (parts.hostname and parts.port) or parts.path or parts.username:
            raise ValueError("write it as HOST:PORT")
        if parts.hostname in ("0.0.0.0", "::"):
            raise ValueError("name the one address at which the other machines reach the server")
        return cls(parts.hostname, parts.port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
