"""Reads a frame's JSON, leaving any request body in it as bytes."""

from turnfold_core.conversation.body import BodyReader
from turnfold_core.conversation.jsontext import Json, Scanner, TooDeepError


class BadFrame(Exception):
    def __init__(self, text: str, *, is_json: bool, message_id: object = None) -> None:
        super().__init__(text)
        self.is_json = is_json
        self.message_id = message_id


class MessageReader:
    def __init__(self) -> None:
        self._bodies = BodyReader()

    def read(self, frame: bytes) -> Json:
        scanner = Scanner(frame)
        message: Json = {}
        try:
            if scanner.peek() != "{":
                scanner.raw()
                scanner.finish()
                raise BadFrame(
                    "a message must be one JSON object; batches are not supported", is_json=True
                )
            scanner.object({"params": self._params}, message)
            scanner.finish()
        except TooDeepError as error:
            raise BadFrame(str(error), is_json=True, message_id=message.get("id")) from None
        except MemoryError:
            refusal = "the frame does not fit in memory"
            raise BadFrame(refusal, is_json=True, message_id=message.get("id")) from None
        except UnicodeDecodeError:
            raise BadFrame("the frame is not valid UTF-8", is_json=False) from None
        except ValueError as error:
            raise BadFrame(f"the frame is not valid JSON: {error}", is_json=False) from None
        return message

    def _params(self, scanner: Scanner) -> Json:
        return scanner.object({"body": self._bodies.scan}, {})
