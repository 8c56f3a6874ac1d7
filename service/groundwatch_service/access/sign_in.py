"""The form through which a person signs in to the pages with a token."""

import base64
import hashlib
import re
from html import escape
from urllib.parse import parse_qsl, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from groundwatch_service.access import sessions
from groundwatch_service.access.tokens import Tokens
from groundwatch_service.settings.model import Settings

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"

_MAX_FORM_BYTES = 16_000
_MAX_NAME = 100
_WELCOME = "The read token shows the pages. The change token also lets you label and accept."
# Browsers read //host and /\host as other sites.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 22rem; margin: 18vh auto 0; padding: 0 1rem }
h1 { font-size: 1.4rem }
label { display: block; margin: 1rem 0 }
input, button { box-sizing: border-box; width: 100%; padding: .55rem .7rem; font: inherit; border-radius: 6px }
input { border: 1px solid GrayText; margin-top: .25rem }
button { border: 0; background: #1f6f54; color: white; cursor: pointer }
"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · groundwatch</title>
<style>{style}</style>
<h1>Sign in to groundwatch</h1>
<p role="status">{note}</p>
<form method="post" action="{action}">
<input type="hidden" name="next" value="{target}">
<label>Your name, for the labels that you give<input name="name" autocomplete="username" maxlength="{longest}"></label>
<label>Token<input name="token" type="password" autocomplete="current-password" required></label>
<button>Sign in</button>
</form>
</html>
"""


class SignIn:
    def __init__(self, settings: Settings, tokens: Tokens) -> None:
        self._tokens = tokens
        self._seconds = int(settings.access.session_hours * 3600)
        self._root = urlsplit(settings.base_url).path  # A proxy may serve the pages under a path.
        self._secure = bool(settings.access.tls_cert) or settings.base_url.startswith("https:")

    def form(self, target: str, status: int, note: str = _WELCOME) -> Response:
        """`target` is the page to go on to."""
        action = escape(self._root + SIGN_IN)
        page = _PAGE.format(style=_STYLE, note=note, action=action, target=escape(target), longest=_MAX_NAME)
        return HTMLResponse(page, status, _HEADERS)

    async def respond(self, request: Request) -> Response:
        if request.method != "POST":
            return self.form("/", 200)
        if request.scope["path"] == SIGN_OUT:
            return self._redirect("/", "", 0)
        fields = await _read_form(request)
        token, target = fields.get("token", "").strip(), fields.get("next", "")
        target = target if _OWN_PATH.fullmatch(target) else "/"
        if "read" not in self._tokens.rights_of(token):
            return self.form(target, 401, "That is neither the read token nor the change token.")
        cookie = sessions.issue(token, fields.get("name", "").strip()[:_MAX_NAME], self._seconds)
        return self._redirect(target, cookie, self._seconds)

    def _redirect(self, target: str, cookie: str, seconds: int) -> Response:
        response = RedirectResponse(self._root + target, 303)
        # Lax, not strict, so that the link in an alert opens signed in.
        response.set_cookie(sessions.COOKIE, cookie, seconds, secure=self._secure, httponly=True, samesite="lax")
        return response


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > _MAX_FORM_BYTES:
                return {}
    except ClientDisconnect:
        return {}
    return dict(parse_qsl(body.decode(errors="replace")))
