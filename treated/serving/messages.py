"""The bodies of requests and answers, from which the OpenAPI description is made."""

from typing import Annotated, Any, Literal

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
