"""Masks credential-shaped strings before text goes to another model, a file or a log."""

import re
from typing import Any

MASK = "[REDACTED]"

_BEGIN_KEY = r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----"
# Each pattern opens with a literal, which lets the regex engine skip ahead quickly.
_KEYS = [
    re.compile(pattern)
    for pattern in (
        _BEGIN_KEY + r"(?:[^-]++|-(?!----))*+-----END [A-Z ]*-----",
        # One that is cut off ends with its last line, so that code naming the header survives.
        _BEGIN_KEY + r"(?:[^A-Za-z+/]{1,20}?n?[A-Za-z0-9+/=]{16,}+)++",
        # The letter before it may be an escape, as in "\nsk-".
        r"sk(?:(?<![A-Za-z0-9]sk)|(?<=\\[nrt]sk))(?:-|_live_|_test_)[\w-]{8,}",
        r"gh[pousr]_[A-Za-z0-9]{20,}",
        r"github_pat_\w{20,}",
        r"glpat-[\w-]{16,}",
        r"xox[abeprs]-[\w-]{10,}",
        r"A[KS]IA[A-Z0-9]{16}",
        r"AIza[\w-]{20,}",
        r"ya29\.[\w.-]{20,}",
        r"hf_[A-Za-z0-9]{30,}",
        r"npm_[A-Za-z0-9]{30,}",
        r"gsk_[A-Za-z0-9]{20,}",
        r"xai-[A-Za-z0-9]{20,}",
        r"pypi-Ag[\w-]{20,}",
        r"pplx-[A-Za-z0-9]{40,}",
        r"SG\.[\w-]{22}\.[\w-]{43}",
        r"do[opr]_v1_[0-9a-f]{64}",
        r"shp(?:at|ca|pa|ss)_[0-9a-f]{32}",
        r"dapi[0-9a-f]{32}",
        r"lin_api_[A-Za-z0-9]{40}",
        r"hv[sb]\.[\w-]{24,}",
        r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
        r"hooks\.slack\.com/services/[\w/]{40,}",
        r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
    )
]
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/@]{1,256}(?=@)")
# For each program that takes a password as an option, what stands just before the password.
_PASSWORD_OPTIONS = {
    "curl": r"""(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =])["']?[^\s:]{0,100}:""",
    "mysql": r"-p(?![\d:]+\s)",  # the exception is Docker's port, after a container of that name
    "mariadb": r"-p(?![\d:]+\s)",
    "sshpass": r"-p ?",
    "redis-cli": r"(?:-a|--pass) ",
    "docker login": r"-p ",
}
_SHELL_WORD = r"""'[^'\n]{1,256}'|"[^"\n]{1,256}"|[^\s"'`\\]++"""
_COMMAND_LINES = [
    # The scan ends with the command, or at the program's next mention, so the time is linear.
    re.compile(
        rf"(?P<label>{program}\w{{0,12}}+(?= )"
        rf"(?:(?!{program}| &&|; [a-z]+ )[^\n|]|(?<=\\)\n){{0,1000}}?"
        rf" {option})(?P<value>{_SHELL_WORD})"
    )
    for program, option in _PASSWORD_OPTIONS.items()
]
_SECRET_WORDS = ("key", "token", "secret", "pass", "pwd", "credential", "authorization", "bearer")
_SECRET_NAME = (
    r"(?:api|access|secret|private)[-_ ]?key|(?-i:_KEY)|token|secret|passw(?:or)?d|credentials?"
)
_QUOTE = r"""(?:\\?["'])"""
# No match is given up after a long scan, so the time is linear.
_LABELLED = re.compile(
    rf"""(?ix)
    (?P<label>
        \bbearer[ \t]++
      | --(?:api-key|token|password)[ ]{_QUOTE}?
      | authorization{_QUOTE}?[ \t]*+[:=][ \t]*+{_QUOTE}?(?:(?:basic|bearer|token)[ \t]++)?
      | (?:{_SECRET_NAME}){_QUOTE}?[ \t]*+[:=](?![=>:])[ \t]*+{_QUOTE}?
    )
    (?P<value> (?<=["'])[^\s"'\\]{{6,}}+ | [^\s"'`,;()<>\[\]{{}}\\]{{6,}}+ )
    (?=(?P<opens>[(\[<])?)"""
)
# A password may be any word, however short, so it is known by its label alone.
_PASSWORD = re.compile(
    rf"""(?ix)
    (?P<label>
        (?<![/1])  # not /etc/passwd or 1Password
        (?: passw(?:or)?d | passphrase | (?-i:_PASS|_PWD) | (?:db|smtp|admin|user)[-_]?pass )
        {_QUOTE}?[ \t]*+:[ \t]++{_QUOTE}?
      | (?: (?-i:PASSW(?:OR)?D|PASSPHRASE|_PASS|_PWD) | [-;&?](?:password|pwd) | db[-_]?pass )
        =(?!=){_QUOTE}?
      | <password>
    )
    (?P<value>
        (?<=["'])[^\s"'\\,;)+][^"'\\]{{2,255}}+(?=\\?["'])
      | [^\s"'`,;()<>\[\]{{}}\\]{{3,}}+
    )
    (?=(?P<opens>[(\[]|<(?!/))?)"""
)
# What code has after "password:": a type, a constant, or a name made of several words.
_NOT_A_PASSWORD = re.compile(
    r"""(?x)[&*]?(?:
        (?i: str(?:ing)? | bytes | text | bool(?:ean)? | any | unknown | secretstr | your | the
           | pass(?:w(?:or)?d)? | pwd
           | none | null | nil | undefined | true | false | required | optional | await | new )
      | [A-Za-z_]\w*(?:(?:\??\.|::)[A-Za-z_]\w*)+!?
      | [a-z]+(?:_pass|Pass)[A-Za-z]*
    )"""
)
_NAME = r"[A-Za-z_]++\d{0,3}+(?:_[A-Za-z_]*+\d{0,3}+)*+"
_CODE = re.compile(rf"[&*%@]?{_NAME}(?:[.:|?]{{1,2}}{_NAME})*+[.!:]?")
_PLACEHOLDER = re.compile(r"\$[A-Za-z_]+|\$?\{.*\}|<.*>|\[.*\]")
_SECRET_FIELD = re.compile(
    r"(?i)auth|api[-_]?key|token|secret|password|cookie|signature|credential|encrypted|account[-_]?id"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def mask(text: str) -> str:
    for pattern in _KEYS:
        text = pattern.sub(MASK, text)
    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    for pattern in _COMMAND_LINES:
        text = pattern.sub(_hide_unless_placeholder, text)
    if not _mentions_secret(text):
        return text
    return "\n".join(_mask_labelled(line) for line in text.split("\n"))


def _mask_labelled(line: str) -> str:
    if not _mentions_secret(line):
        return line
    return _LABELLED.sub(_hide, _PASSWORD.sub(_hide_password, line))


def _mentions_secret(text: str) -> bool:
    lowered = text.lower()
    return any(word in lowered for word in _SECRET_WORDS)


def _hide_unless_placeholder(match: re.Match[str]) -> str:
    is_placeholder = _PLACEHOLDER.fullmatch(match["value"].strip("\"'"))
    return match[0] if is_placeholder else match["label"] + MASK


def _hide_password(match: re.Match[str]) -> str:
    is_quoted = match["label"][-1] in "\"'"
    is_code = match["opens"] or _NOT_A_PASSWORD.fullmatch(match["value"])
    return match[0] if is_code and not is_quoted else _hide_unless_placeholder(match)


def _hide(match: re.Match[str]) -> str:
    """Spares `token = self.token`, `TOKEN=$TOKEN` and "bearer tokens": code and prose."""
    label, value = match["label"], match["value"]
    is_literal = label[-1] in "\"'" or (label.isupper() and label[-1] == "=")
    is_header = label.lower().startswith("authorization") and label.split()[-1].isalpha()
    # A word and a number, as in "password: hunter2", is a value unless it is joined up like a name.
    is_name = _CODE.fullmatch(value) and not (value.isalnum() and value[-1].isdigit())
    is_code = (match["opens"] or is_name) and not (is_literal or is_header)
    return match[0] if is_code else _hide_unless_placeholder(match)


def mask_json(value: Any) -> Any:
    """Masks strings by their shape and by their field's name. Numbers, such as counts, stay."""
    if isinstance(value, dict):
        sealed = ("data",) if value.get("type") == "redacted_thinking" else ()
        return {
            key: MASK
            if isinstance(member, str | list) and (key in sealed or _SECRET_FIELD.search(key))
            else mask_json(member)
            for key, member in value.items()
        }
    if isinstance(value, list):
        return [mask_json(element) for element in value]
    return mask(value) if isinstance(value, str) else value


def printable(text: str) -> str:
    """With control characters made visible, so that text cannot drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
