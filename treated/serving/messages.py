"""The bodies of requests and answers, from which the OpenAPI description is made."""

from typing import Annotated, Any, Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from treated.guard import Verdict
from treated.guard.inputs import MAX_TEXT_CHARACTERS

MAX_BODY_BYTES = 4_000_000
MAX_TEXTS = 10_000

Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
# Without fail_fast, a body of a million numbers would be answered with a million errors.
Texts = Annotated[list[Text], Field(max_length=MAX_TEXTS, fail_fast=True)]


class VerdictsRequest(BaseModel):
    texts: Texts


class Verdicts(BaseModel):
    verdicts: list[Verdict]


class BareVerdict(BaseModel):
    """All that a stranger sees. Any other field would tell an attacker what to try next."""

    label: str | int
    flagged: bool


class BareVerdicts(BaseModel):
    verdicts: list[BareVerdict]


class GuardrailRequest(BaseModel):
    """What LiteLLM's generic guardrail sends. Its other fields are ignored."""

    texts: Annotated[list[str], Field(fail_fast=True)] | None
    input_type: Literal["request", "response"] = "request"
    # Their shapes vary with the provider and with LiteLLM's settings.
    structured_messages: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = None
    tool_calls: list[Any] | None = None
    request_data: dict[str, Any] | None = None
    litellm_call_id: str | None = None


class GuardrailAnswer(BaseModel):
    action: Literal["BLOCKED", "NONE"]
    blocked_reason: str | None = None


class Health(BaseModel):
    status: Literal["ok", "full", "hung"]


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    400: {"description": "The body is not UTF-8, or is nested too deeply"},
    401: {"description": "The server has an API key, and it was not sent"},
    408: {"description": "The request arrived too slowly"},
    413: {"description": "The body is too large"},
    500: {"description": "The guard failed on these texts"},
    503: {"description": "The queue is full, or the guard has hung: see Retry-After"},
    504: {"description": "The guard took too long over these texts"},
}
RETRY = {"Retry-After": "1"}


class Refusal(Exception):
    status: int
    detail: str


class Abandoned(Refusal):
    status, detail = 499, "The client hung up."  # nginx's status; only the metrics see it


class GuardFailed(Refusal):
    status = 500
    detail = "The guard failed on a text of this request. The server's log says where."


class Overloaded(Refusal):
    status, detail = 503, "The server is full. Try again."


class GuardHung(Refusal):
    status, detail = 503, "The guard has stopped answering. Try again."


class TimedOut(Refusal):
    status, detail = 504, "The guard did not answer in time."


def add_refusals(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(_request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own handler adds each fault's `input`.
        faults = [{key: fault[key] for key in ("type", "loc", "msg")} for fault in error.errors()]
        if isinstance(error.body, bytes):  # it was not even parsed
            faults[0]["msg"] = "Send JSON, with the header 'Content-Type: application/json'"
        return JSONResponse({"detail": faults}, 422)

    @app.exception_handler(Refusal)
    async def refused(_request: Request, refusal: Refusal) -> JSONResponse:
        headers = RETRY if refusal.status == 503 else None
        return JSONResponse({"detail": refusal.detail}, refusal.status, headers)
