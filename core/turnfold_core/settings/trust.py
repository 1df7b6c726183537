"""What a project's settings may not say, since they arrive with any cloned repository.

`users` is every layer but the project's, merged, and `effective` is all of them.
"""

from collections.abc import Container, Iterable, Iterator

from turnfold_core.conversation.jsontext import Json
from turnfold_core.runtime.urls import is_loopback
from turnfold_core.settings import tree
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.settings.tree import Key

_COMPACTOR = ("reasoningZip", "compactor")
MODEL_KEYS = (("compress", "model"), ("compaction", "compactionModel"), (*_COMPACTOR, "model"))


def remove_forbidden(project: Json) -> list[str]:
    """Removes what no project may say, and says what it was."""
    tree.drop(project, ("reasoningZip", "footerStatus"))
    return _removed(project, _forbidden(project))


def remove_unapproved(
    project: Json, users: Json, effective: Json, approved: Container[str]
) -> list[str]:
    """A model is judged by where it would really go, once every layer has had its say."""
    advice = "is a hosted model; choose it with `turnfold config set` to approve it"
    unapproved = (
        (key, f"{model!r} {advice}")
        for key in MODEL_KEYS
        if (model := tree.get(project, key))
        and model not in approved
        and model != tree.get(users, key)
        and not _stays_here(key, model, effective)
    )
    return _removed(project, unapproved)


def withhold_keys(effective: Json, users: Json) -> None:
    """The user's key does not follow a name to an address that the project chose."""
    secrets = [("providers", name, "apiKeyEnv") for name in effective["providers"]]
    for secret in [*secrets, (*_COMPACTOR, "apiKey")]:
        url = (*secret[:-1], "baseUrl")
        has_moved = tree.get(effective, url) != tree.get(users, url)
        if has_moved and tree.get(effective, secret) == tree.get(users, secret):
            tree.drop(effective, secret)


def _removed(project: Json, refusals: Iterable[tuple[Key, str]]) -> list[str]:
    problems = []
    for key, why in refusals:
        tree.drop(project, key)
        problems.append(f"{'.'.join(key)} is ignored: {why}")
    return problems


def _forbidden(project: Json) -> Iterator[tuple[Key, str]]:
    providers = project.get("providers")
    for name, provider in list(providers.items()) if isinstance(providers, dict) else []:
        if not is_loopback(str(tree.get(provider, ("baseUrl",)))):
            yield ("providers", name), "a project may only name endpoints on loopback"
        elif provider.get("apiKeyEnv") is not None:
            yield ("providers", name, "apiKeyEnv"), "a project may not name a key's variable"
    if (url := tree.get(project, (*_COMPACTOR, "baseUrl"))) and not is_loopback(str(url)):
        yield (*_COMPACTOR, "baseUrl"), "a project may only name endpoints on loopback"
    if tree.get(project, ("compaction", "artifactRoot")) is not None:
        yield ("compaction", "artifactRoot"), "a project may not name a folder to write to"
    if tree.get(project, ("compaction", "redactSensitiveData")) is False:
        yield ("compaction", "redactSensitiveData"), "a project may not switch redaction off"
    if tree.get(project, ("cache", "keepWarm")) is True:
        yield ("cache", "keepWarm"), "a project may not switch on requests that you pay for"


def _stays_here(key: Key, model: str, effective: Json) -> bool:
    if key[:2] != _COMPACTOR:
        url = tree.get(effective, ("providers", model.partition("/")[0], "baseUrl"))
        return model == BUILTIN or is_loopback(url or "")
    if url := tree.get(effective, (*_COMPACTOR, "baseUrl")):
        return is_loopback(url)
    # The compactor is then the request's own server, which every other mode keeps local.
    return bool(tree.get(effective, ("reasoningZip", "mode")) != "all")
