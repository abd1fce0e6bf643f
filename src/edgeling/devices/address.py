"""HOST and HOST:PORT, as users write them."""

import re

from ..errors import DeviceError


def split_address(text: str, usage: str) -> tuple[str, int | None]:
    """An IPv6 address has brackets if a port follows. A host never looks like an option."""
    found = re.fullmatch(r"([^:]*)\[(.+)\](?::([0-9]+))?|([^:]+)(?::([0-9]+))?|(.*:.*:.*)", text)
    host = (found[1] + found[2] if found[2] else found[4] or found[6]) if found else ""
    port = int(digits) if found and (digits := found[3] or found[5]) else None
    if not re.fullmatch(r"(?!-)[\w.@:%+-]+", host) or (port is not None and not 0 < port < 65536):
        raise DeviceError(f"'{text}' is not an address. Write it as {usage}.")
    return host, port
