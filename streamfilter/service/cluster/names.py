"""Names that survive RabbitMQ, which stores `/` as `.` and gives back `.` as `/` and `*` as `+`."""

from streamfilter.common.errors import ConfigError, Rejected, show
from streamfilter.service.setup import Setup
from streamfilter.stream.inputs import REFUSED, Input, check_stream_name, refused


def check_topics(setup: Setup) -> None:
    """Refuse a config whose topics would not come back from RabbitMQ as they were written."""
    spec = setup.spec
    named = [("prefix", spec.prefix), *((f"models.{name}", name) for name in spec.models)]
    for place, text in named + [("sources", each) for each in setup.router.filters]:
        if "." in text or "*" in text:
            raise ConfigError(
                f"{setup.path}: {place}: RabbitMQ cannot tell the . or * in {show(text)} from / or "
                "+. Rename it, or in a device's topic write / for the dot."
            )


def checked(each: Input, nested: bool) -> Input:
    """Return an input as it is, or its refusal if its stream could be mistaken for another."""
    name = each.stream
    if each.kind != REFUSED:
        try:
            check_stream_name(name)
            if "." in name or "*" in name or ("/" in name and not nested):
                raise Rejected(
                    "bad_name",
                    f"the stream name {show(name)} has a dot, slash or star, and RabbitMQ cannot "
                    "tell a dot from a slash, or a star from a plus. Use - or _ in its place",
                )
            return each
        except Rejected as error:
            each = refused(each.model, name, error)
    # Subscribers would be sent a + in the error's topic, which MQTT forbids.
    return Input(REFUSED, each.model.replace("*", "_"), name.replace("*", "_"), each.payload)
