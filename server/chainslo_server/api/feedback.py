"""The route that takes feedback."""

from typing import Annotated, Any, Self

from fastapi import APIRouter, Body
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from chainslo._judging.facts import Feedback
from chainslo._judging.values import LONGEST_NAME
from chainslo._judging.vocabulary import LONGEST_NOTE
from chainslo_server import actions
from chainslo_server.api.dependencies import ServicesDep
from chainslo_storage.feedback import Subject

router = APIRouter(tags=["feedback"])

_MOST_AT_ONCE = 10_000
_Name = Annotated[str, Field(max_length=LONGEST_NAME)]


class NewFeedback(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: Annotated[_Name, Field(pattern=r"\S")]
    passed: Annotated[bool, Field(strict=True)] | None = None
    score: FiniteFloat | None = None
    run_id: str | None = None
    conversation_id: str | None = None
    chain: _Name | None = None
    by: _Name | None = None
    note: str | None = None
    step: _Name | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.passed is None and self.score is None:
            raise ValueError("give passed, score or both")
        if bool(self.run_id) == bool(self.conversation_id):
            raise ValueError("give either run_id or conversation_id")
        return self

    def stored(self) -> tuple[Subject, Feedback]:
        # Runs keep only this much of their ids.
        run_id, conversation_id = (
            (each or "")[:LONGEST_NAME] for each in (self.run_id, self.conversation_id)
        )
        note = (self.note or "")[:LONGEST_NOTE]
        return (
            Subject(run_id, run_id, conversation_id, self.chain or ""),
            Feedback(self.name, self.passed, self.score, self.by or "", note, self.step or ""),
        )


class RefusedFeedback(BaseModel):
    index: int
    cause: str


class FeedbackTaken(BaseModel):
    accepted: int
    refused: list[RefusedFeedback]
    detail: str | None


_SCHEMA = NewFeedback.model_json_schema()


@router.post("/feedback", response_model=FeedbackTaken, responses={422: {"model": FeedbackTaken}})
def give_feedback(
    services: ServicesDep,
    body: Annotated[
        Any, Body(json_schema_extra={"oneOf": [_SCHEMA, {"type": "array", "items": _SCHEMA}]})
    ],
) -> JSONResponse:
    """Say whether runs were right: one, or a list. What is well formed is kept, even with a 422."""
    if isinstance(body, bytes):
        return _answer(0, [], "Send JSON, with Content-Type: application/json.")
    items = body if isinstance(body, list) else [body]
    if len(items) > _MOST_AT_ONCE:
        return _answer(0, [], f"Send at most {_MOST_AT_ONCE:,} at once.")
    given, refused = [], []
    for index, item in enumerate(items):
        try:
            given.append(NewFeedback.model_validate(item).stored())
        except ValidationError as error:
            refused.append(RefusedFeedback(index=index, cause=_cause(error)))
    actions.give_feedback(services, given)
    first = refused and f"Item {refused[0].index} was refused: {refused[0].cause}."
    return _answer(len(given), refused, first or None)


def _cause(error: ValidationError) -> str:
    """Without the value, which may be a user's text."""
    return "; ".join(
        ": ".join([*map(str, each["loc"][:1]), each["msg"].removeprefix("Value error, ")])
        for each in error.errors()
    )


def _answer(accepted: int, refused: list[RefusedFeedback], detail: str | None) -> JSONResponse:
    taken = FeedbackTaken(accepted=accepted, refused=refused, detail=detail)
    return JSONResponse(taken.model_dump(), 422 if detail else 200)
