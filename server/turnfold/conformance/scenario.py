"""The scenario files' format."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import UserError

_FOLDER = Path(__file__).parent
BUNDLED = sorted((_FOLDER / "scenarios").glob("*.json"))


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Step(_Strict):
    check: str = ""  # the rule that this step, and those up to the next `check`, put to the test


class Start(_Step):
    start: Json | None  # the initialization options; with none, there is no handshake


class _Answered(_Step):
    result: Any = None
    error: int | None = None

    @property
    def expects_answer(self) -> bool:
        return bool(self.model_fields_set & {"result", "error"})


class RequestStep(_Answered):
    request: str
    params: Any = None
    id: str | None = None


class ReplyStep(_Answered):
    reply: str | None


class Notify(_Step):
    notify: str
    params: Any = None


class Receive(_Step):
    receive: str
    params: Any = Field(default_factory=dict)
    answer: Any = None


class Frame(_Step):
    frame: Any  # each character of these two is one byte


class Write(_Step):
    write: str


class Close(_Step):
    close: bool


class Exit(_Step):
    exit: Any


class File(_Step):
    file: str = Field(pattern=r"^(home|project)(/\.?[\w-][\w.-]*)+$")
    content: Any = None
    holds: Any = None


Step = Start | RequestStep | ReplyStep | Notify | Receive | Frame | Write | Close | Exit | File


class Scenario(_Strict):
    name: str
    values: Json = Field(default_factory=dict)
    steps: list[Step] = Field(min_length=1)

    @model_validator(mode="after")
    def _begins_with_a_check(self) -> Self:
        if not self.steps[0].check:
            raise ValueError("the first step needs a check")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            scenario = cls.model_validate({"name": path.stem, **json.loads(path.read_bytes())})
        except ValidationError as invalid:
            match invalid.errors()[0]:
                case {"loc": ("steps", int(at), *_)}:
                    why = f"step {at + 1} is of no known kind"
                case error:
                    why = f"{'.'.join(map(str, error['loc']))} {error['msg']}".strip()
            raise UserError(f"{path} is not a scenario: {why}") from None
        except (ValueError, TypeError) as error:
            raise UserError(f"{path} is not a JSON object: {error}") from None
        scenario.values = json.loads((_FOLDER / "values.json").read_bytes()) | scenario.values
        return scenario

    def checks(self) -> list[tuple[str, list[Step]]]:
        groups: list[tuple[str, list[Step]]] = []
        for step in self.steps:
            if step.check:
                groups.append((step.check, []))
            groups[-1][1].append(step)
        return groups
