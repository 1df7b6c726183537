"""What compaction needs of a message or a body in any format."""

from collections.abc import Collection

from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Attachment, Message
from turnfold_core.formats.base import Api, unmarked


def only(body: Body, fields: Collection[str]) -> Body:
    return Body({key: member for key, member in body.members.items() if key in fields})


def stored(api: Api, message: Message) -> Json:
    """Without cache markers, which would count against the limit of every later request."""
    value: Json = message.item.value()
    if message.markers and isinstance(blocks := value.get(api.content_field), list):
        value[api.content_field] = [unmarked(block) for block in blocks]
    return value


def compaction_in(api: Api, message: Message) -> Json:
    """A host's own compaction item, or its block without the reply that followed it."""
    value: Json = message.item.value()
    if any(type(part) is Attachment and part.position is None for part in message.parts):
        return value
    blocks = [block for block in api.blocks(value) if block.get("type") == "compaction"]
    return {**value, api.content_field: blocks}


def attachments_in(api: Api, message: Message) -> list[Json]:
    """The images and documents that the user attached."""
    positions = [part.position or 0 for part in message.user_parts() if type(part) is Attachment]
    blocks = api.blocks(message.item.value()) if positions else []
    return [unmarked(blocks[position]) for position in positions]
