"""The route of LiteLLM's generic guardrail."""

import asyncio
import logging
import re
import string
from collections.abc import Awaitable, Callable, Collection, Hashable
from contextlib import AsyncExitStack
from itertools import islice

from fastapi import APIRouter, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from treated.guard import Verdict
from treated.serving.conversation import Passage, passages
from treated.serving.messages import (
    MAX_BODY_BYTES,
    MAX_TEXTS,
    GuardrailAnswer,
    GuardrailRequest,
    VerdictsRequest,
)
from treated.serving.refusals import Abandoned

log = logging.getLogger(__name__)

# LiteLLM sends each image twice, in base64, so this holds 48 MB of photos.
MAX_BYTES_WITH_PHOTOS = 128_000_000
LARGE_BODIES = 4  # of over MAX_BODY_BYTES; only so many are read at once, which bounds memory
# Base64 is cheap to parse and is not judged. All other bytes count against the usual limit.
_BASE64 = (string.ascii_letters + string.digits + "+/").encode()
MAX_CHARACTERS = 12_000_000  # the parts of a message are judged in up to three ways
REFUSAL = "A text was refused."  # LiteLLM shows it to whoever wrote the text

Judged = Callable[[list[str], Request, Hashable], Awaitable[list[Verdict]]]


def guardrail_route(
    judged: Judged, roles: Collection[str], max_body_bytes: int | None
) -> APIRouter:
    router, large_bodies = APIRouter(), asyncio.Semaphore(LARGE_BODIES)
    described = {"application/json": {"schema": GuardrailRequest.model_json_schema()}}

    async def read(request: Request) -> tuple[dict[str, str], Hashable, str]:
        """Each text's place, the caller and the call's id. No photo outlives this function."""
        try:
            call = await _parsed(request, large_bodies, max_body_bytes or MAX_BODY_BYTES)
            places = await asyncio.to_thread(_places, call, roles)
        except ValidationError as error:
            raise RequestValidationError(error.errors(include_input=False)) from None
        except ClientDisconnect:
            raise Abandoned from None
        caller = str((call.request_data or {}).get("user_api_key_hash"))
        # A caller can choose the id, and no log line may hold a text.
        is_id = re.fullmatch(r"[\w-]{1,64}", call.litellm_call_id or "", re.ASCII)
        return places, caller, is_id[0] if is_id else "without an id"

    @router.post(
        "/beta/litellm_basic_guardrail_api",
        response_model_exclude_none=True,
        max_body_size=max_body_bytes or MAX_BYTES_WITH_PHOTOS,
        openapi_extra={"requestBody": {"required": True, "content": described}},
    )
    async def litellm_guardrail(request: Request) -> GuardrailAnswer:
        """Blocks if any text has a protected label, or is flagged. Only the log says why."""
        places, caller, call_id = await read(request)
        verdicts = await judged(list(places), request, caller)
        for place, verdict in zip(places.values(), verdicts, strict=True):
            if verdict.flagged or verdict.label in request.app.state.guard.protect:
                flag = (
                    f"flagged by {', '.join(verdict.reasons)}" if verdict.flagged else "protected"
                )
                log.warning(
                    "Blocked the call %s: %s has the label %s and the score %.4g, and is %s.",
                    *(call_id, place, verdict.label, verdict.score, flag),
                )
                return GuardrailAnswer(action="BLOCKED", blocked_reason=REFUSAL)
        return GuardrailAnswer(action="NONE")

    return router


async def _parsed(
    request: Request, large_bodies: asyncio.Semaphore, limit: int
) -> GuardrailRequest:
    """FastAPI's own parsing would keep several copies of a body until the request is answered."""
    if "json" not in request.headers.get("content-type", "").partition(";")[0].lower():
        raise RequestValidationError([{"type": "json_type", "loc": ["body"], "msg": ""}], body=b"")
    body, counted = bytearray(), 0
    async with AsyncExitStack() as held:
        async for chunk in request.stream():
            if len(body) <= MAX_BODY_BYTES < len(body) + len(chunk):
                await held.enter_async_context(large_bodies)
            body += chunk
            counted += len(chunk.translate(None, _BASE64))
            if counted > limit:
                raise HTTPException(413, f"Apart from base64, the body is over {limit:,} bytes.")
        return GuardrailRequest.model_validate_json(body)


def _places(call: GuardrailRequest, roles: Collection[str]) -> dict[str, str]:
    found: list[Passage] = []
    characters = 0
    for passage in islice(passages(call, roles), MAX_TEXTS + 1):
        found.append(passage)
        if (characters := characters + len(passage.text)) > MAX_CHARACTERS:
            raise HTTPException(413, f"There are over {MAX_CHARACTERS:,} characters to judge.")
    VerdictsRequest(texts=[text for _, text in found])  # the same limits on number and length
    return {text: place for place, text in found}
