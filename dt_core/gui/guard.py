"""Lets through only requests and sockets that have the launch's token, and come from our own page.

The token starts every path. A cookie would also be sent to other users' servers on this machine's other ports.
"""

import secrets
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

Message = MutableMapping[str, Any]
Send = Callable[[Message], Awaitable[None]]
_HEADERS = [
    # Vue compiles its templates in the page, which needs the two unsafe sources.
    (b"content-security-policy", b"default-src 'self' data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"),
    (b"referrer-policy", b"no-referrer"),
]
_LOCAL = (b"127.0.0.1", b"localhost")


class Guard:
    def __init__(self, app: Any, token: str) -> None:
        self.app, self._token = app, token.encode()

    async def __call__(self, scope: Message, receive: Any, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            await send({**message, "headers": [*message["headers"], *_HEADERS]} if "status" in message else message)

        if scope["type"] == "lifespan" or self._admits(scope):
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await send({"type": "http.response.start", "status": 403, "headers": [(b"content-type", b"text/plain")]})
            await send({"type": "http.response.body", "body": b"Open the address that `delineate gui` printed."})

    def _admits(self, scope: Message) -> bool:
        headers = dict(scope["headers"])
        host, given = headers.get(b"host", b""), scope["path"][1:].partition("/")[0].encode(errors="replace")
        is_ours = host.partition(b":")[0] in _LOCAL and headers.get(b"origin", b"http://" + host) == b"http://" + host
        return secrets.compare_digest(given, self._token) and is_ours
