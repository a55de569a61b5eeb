"""Signing a browser in and out. It keeps a cookie that scripts cannot read, and never the token."""

from fastapi import APIRouter, HTTPException, Request, Response

from casereel.access import tokens
from casereel_api.gate import cookie_name
from casereel_api.service import Anyone, Shared

router = APIRouter(prefix="/v1/session", tags=["session"])


@router.post("", status_code=204)
def sign_in(who: Anyone, service: Shared, request: Request, response: Response) -> None:
    """Trades the bearer token for a cookie."""
    if not (token := request.headers.get("authorization", "").partition(" ")[2].strip()):
        raise HTTPException(400, "Signing in takes a token.")
    is_tls = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    session = tokens.start_session(service.store, token, who.name)
    response.set_cookie(cookie_name(request.headers), session, httponly=True, samesite="strict", secure=is_tls)


@router.delete("", status_code=204)
def sign_out(_: Anyone, service: Shared, request: Request, response: Response) -> None:
    tokens.end_session(service.store, request.cookies.get(name := cookie_name(request.headers), ""))
    response.delete_cookie(name)
