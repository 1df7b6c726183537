"""A span as an entry in a host's own session file."""

from turnfold_core.protocol import Entry, EntryAddedParams, Usage
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.view.view import ID_LENGTH, Note


def note_entry(session_id: str, note: Note, usage: Usage) -> EntryAddedParams:
    data = {"key": note.key, "notes": [note.text]}
    span_id = note.key[:ID_LENGTH]
    entry = Entry(type="compress-span", id=span_id, model=note.model, usage=usage, data=data)
    return EntryAddedParams(session_id=session_id, entry=entry)


def built_in_entry(session_id: str, span_id: str) -> EntryAddedParams:
    """It holds no text, since a built-in form can be worked out again, and is not masked."""
    data = {"key": span_id, "notes": []}
    entry = Entry(type="compress-span", id=span_id, model=BUILTIN, data=data)
    return EntryAddedParams(session_id=session_id, entry=entry)


def note_in(entry: Entry) -> Note | None:
    """Its text is empty for a built-in form's entry."""
    match entry.data:
        case {"key": str(key), "notes": list(notes)} if key.isalnum() and all(
            isinstance(note, str) for note in notes
        ):
            text = "" if entry.model == BUILTIN else "\n".join(filter(None, notes))
            return Note(key, text, entry.model or "")
    return None
