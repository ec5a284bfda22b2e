"""Keep one TLS connection's end from breaking the others that share its thread.

OpenSSL has one queue of errors for each thread, and Python does not empty it before a read or a
write (CPython issue 148594). Since OpenSSL 3.4, a peer that hangs up can leave a broken pipe there,
which every sound connection then reports as its own.
"""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


class RetryingSocket(ssl.SSLSocket):
    """Believes that its peer has gone only if that is still said once the queue is empty."""

    def read(self, *arguments: Any) -> Any:
        return _tried_twice(super().read, *arguments)

    def send(self, *arguments: Any) -> Any:
        return _tried_twice(super().send, *arguments)


def _tried_twice(call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except ConnectionError:
        _empty_error_queue()
    return call(*arguments)


def _empty_error_queue() -> None:
    """Python has no call for this, but does it when it refuses a list of ciphers."""
    with suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")


def use_retrying_sockets() -> None:
    """Use them for the rest of this process's life."""
    ssl.SSLContext.sslsocket_class = RetryingSocket


@contextmanager
def retrying_sockets() -> Iterator[None]:
    before = ssl.SSLContext.sslsocket_class
    use_retrying_sockets()
    try:
        yield
    finally:
        ssl.SSLContext.sslsocket_class = before
