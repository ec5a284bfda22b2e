"""What a process and its children listen on."""

import socket
import ssl

import psutil


def assert_closed_to_strangers(*process_ids):
    """Every port is on loopback, and hangs up on plain HTTP and on TLS without the key."""
    roots = map(psutil.Process, process_ids)
    processes = [each for root in roots for each in (root, *root.children(recursive=True))]
    addresses = {c.laddr for p in processes for c in p.net_connections() if c.status == "LISTEN"}
    assert addresses
    anonymous = ssl.create_default_context()
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    for address in addresses:
        assert address.ip.startswith("127.")
        assert not _answer(address, lambda plain: plain).startswith(b"HTTP")
        assert _answer(address, anonymous.wrap_socket) == b""


def _answer(address, wrap):
    try:
        with socket.create_connection(address, 30) as plain, wrap(plain) as connection:
            connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            return connection.recv(100)
    except ConnectionError, ssl.SSLError:
        return b""
