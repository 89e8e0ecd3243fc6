"""The API's answers, gathered from every host. Each takes the request's parameters."""

import base64
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from streamfilter.common.errors import Failure, Rejected, show, suggest
from streamfilter.common.payload import decode
from streamfilter.model.hmm import Hmm
from streamfilter.web.host import Host
from streamfilter.web.listing import Page, Query, merged
from streamfilter.web.monitor import (
    REJECTIONS,
    CommandQuestion,
    Question,
    RejectionsQuestion,
    StreamQuestion,
)
from streamfilter.web.pacer import once_in_a_thread
from streamfilter.web.views.health import Health
from streamfilter.web.views.model import model_summary, model_view

Parameters = Mapping[str, Any]
T = TypeVar("T")
_encode = msgspec.json.encode


class Documents:
    """Every method raises Rejected for a bad request, and Failure if it cannot be met now."""

    def __init__(self, host: Host, health: Health) -> None:
        self._host, self._health = host, health
        self._model_view = once_in_a_thread(model_view)

    async def streams(self, parameters: Parameters) -> bytes:
        if "after" in parameters:
            parameters = {**parameters, "after": _place(parameters["after"])}
        query = _checked(parameters, Query)
        if query.model is not None:
            self._model(query.model)
        pages = [
            msgspec.json.decode(answer, type=Page) if answer else Page(complete=False)
            for answer in await self._ask(query)
        ]
        page = merged(pages, query)
        view = msgspec.structs.asdict(page)
        view["streams"], view["next"] = [summary for _, summary in page.streams], None
        if view.pop("remaining") > len(page.streams):
            view["next"] = base64.urlsafe_b64encode(_encode(page.streams[-1][0])).decode()
        return _encode(view)

    async def stream(self, parameters: Parameters) -> bytes:
        return await self._ask_owner(_checked(parameters, StreamQuestion))

    async def models(self, parameters: Parameters) -> bytes:
        setup = self._host.setup
        summaries = [
            model_summary(model) | {"topic": f"{setup.spec.prefix}/in/{name}/<stream>"}
            for name, model in setup.models.items()
        ]
        return _encode({"models": summaries})

    async def model(self, parameters: Parameters) -> bytes:
        return _encode(await self._model_view(self._model(parameters.get("model", ""))))

    async def health(self, parameters: Parameters) -> bytes:
        answers = filter(None, await self._ask(RejectionsQuestion()))
        rejections = [each for answer in answers for each in msgspec.json.decode(answer)[::-1]]
        rejections.sort(key=lambda each: -each["at"])
        return _encode(self._health.view() | {"rejections": rejections[:REJECTIONS]})

    async def command(self, parameters: Parameters, payload: bytes) -> None:
        """Send a command, unless a copy of its stream refuses it."""
        asked = _checked(parameters, StreamQuestion)
        rehearsal = CommandQuestion(asked.model, asked.stream, decode(payload))
        if refusal := msgspec.json.decode(await self._ask_owner(rehearsal)):
            raise Rejected(*refusal)
        await self._host.command(asked.model, asked.stream, payload)

    async def _ask(self, question: Question) -> list[bytes | None]:
        return await self._host.ask_all(_encode(question))

    async def _ask_owner(self, question: StreamQuestion | CommandQuestion) -> bytes:
        self._model(question.model)
        answers = await self._ask(question)
        if answer := next(filter(None, answers), None):
            return answer
        if None in answers:
            raise Failure("a worker that may hold this stream is not answering")
        raise Rejected("unknown_stream", f"{question.model} has no stream {show(question.stream)}")

    def _model(self, name: str) -> Hmm:
        models = self._host.setup.models
        if name not in models:
            detail = f"no model is named {show(name)}. {suggest(name, models)}"
            raise Rejected("unknown_model", detail)
        return models[name]


def _checked(parameters: Parameters, kind: type[T]) -> T:
    try:
        return msgspec.convert(dict(parameters), kind, strict=False)
    except msgspec.ValidationError as error:
        raise Rejected("bad_request", str(error)[:200]) from None


def _place(cursor: str) -> Any:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor))
    except (ValueError, RecursionError):
        raise Rejected("bad_request", "`after` is not the `next` of an earlier page") from None
