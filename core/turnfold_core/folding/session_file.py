"""A form as an entry in a host's own session file."""

from turnfold_core.protocol import Entry, EntryAddedParams, Usage
from turnfold_core.view.frame import Form


def entry_for(session_id: str, form: Form, usage: Usage | None = None) -> EntryAddedParams:
    """A complete form can be derived again, and quotes unmasked output, so its text stays out."""
    data = {"key": form.key, "notes": [] if form.is_complete else list(form.notes)}
    entry = Entry(type="compress-span", id=form.id, model=form.model, usage=usage, data=data)
    return EntryAddedParams(session_id=session_id, entry=entry)


def form_in(entry: Entry) -> Form | None:
    match entry.data:
        case {"key": str(key), "notes": list(notes)} if key.isalnum() and all(
            isinstance(note, str) for note in notes
        ):
            return Form(key, tuple(notes), entry.model or "")
    return None
