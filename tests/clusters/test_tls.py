"""TLS connections that share a thread."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from distributed import Security

from termsift.clusters.tls import retrying_sockets


def connection(security):
    """Its two ends."""
    server = security.get_listen_args("scheduler")["ssl_context"]
    client = security.get_connection_args("worker")["ssl_context"]
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(server.wrap_socket, near, server_side=True)
        connected = client.wrap_socket(far)
        return accepted.result(), connected


def hang_up_on_one_and_read_the_other():
    security = Security.temporary()
    (ended, leaving), (sound, staying) = connection(security), connection(security)
    with ended, sound, staying:
        leaving.sendall(b".")
        ended.sendall(ended.recv(1))
        leaving.recv(1)
        leaving.close()
        with suppress(OSError):
            ended.recv(1)
        sound.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            sound.recv(1)
        staying.sendall(b"still here")
        sound.setblocking(True)
        return sound.recv(10)


def test_a_peer_that_hangs_up_breaks_no_other_connection():
    with retrying_sockets(), ThreadPoolExecutor(1) as thread:  # which has a queue of its own
        assert thread.submit(hang_up_on_one_and_read_the_other).result() == b"still here"
    assert ssl.SSLContext.sslsocket_class is ssl.SSLSocket
