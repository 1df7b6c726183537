import pytest

from turnfold_core.runtime.masking import MASK, mask, mask_json, printable

SECRET = "Zq81xW0p" * 5
BEGIN, END = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    "template",
    [
        *(
            f"found {prefix}{{}}"
            for prefix in ("sk-ant-", "ghp_", "glpat-", "xoxb-", "AIza", "hf_")
        ),
        '"line one\\nsk-{}"',
        "eyJhbGciOiJI.{}.sig",
        "postgres://admin:{}@db/app",
        "Authorization: Basic {}",
        "curl -H 'x-api-key: {}'",
        "deploy --token {}",
        "export STRIPE_KEY={}",
        "  password: {}",
        'password = "p@(w){}"',
        '{{\\"api_key\\": \\"{}\\"}}',
        f"{BEGIN}\n{{}}\nabc=\n{END}",
        f"{BEGIN}\n     2\t{{0}}\n     3\t{{0}}",
    ],
)
def test_a_credential_is_masked_and_the_text_around_it_stays(template):
    masked = mask(f"before\n{template.format(SECRET)}\nafter")
    assert SECRET[:8] not in masked and MASK in masked
    assert masked.startswith("before\n") and masked.endswith("\nafter")


@pytest.mark.parametrize("password", ["marigold", "Tr0ub4dor&3", "root1"])
@pytest.mark.parametrize(
    "template",
    [
        "mysql -u admin -p{} app",
        "mysqldump -uadmin -p'{} two' app > app.sql",
        "curl -u user:{} https://example.com",
        "curl -H 'a: b; c=d' \\\n  --user 'user:{}' https://example.com",
        "sshpass -p {} ssh host",
        "DB_PASS={}",
        'export SMTP_PWD="two {}"',
        "  password: {}",
        "user: bob, db_password: {}, port: 5432",
        "login --password={}",
        "Server=db;Pwd={};",
        "<password>{}</password>",
    ],
)
def test_a_password_is_masked_whatever_it_looks_like(template, password):
    masked = mask(template.format(password))
    assert password[:5] not in masked and password[-4:] not in masked
    assert masked.startswith(template[:9].partition("{")[0])
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "code",
    [
        "mysql -u admin -p app && mkdir -pv out",
        'mysql -p"$DB_PASS" app',
        "docker run --name mysql -p3306:3306 -u 1000:1000 image",
        "curl -u user:$TOKEN https://example.com | sort -u a:b",
        "--- PASS: TestLogin",
        "first_pass = compile_all",
        "password: string;",
        "Auth{Username: user, Password: pass}",
        "error: 1Password: agent returned an error",
        "password: req.body.password,",
        "password: hashedPassword,",
        "connect(password=password)",
        'getpass("Password: ") or ask("again")',
        "token = self.next_token",
        "token = tokenizer.encode(text)",
        "token = tokens_v2[0]",
        "password: Optional[str] = None",
        "if token == 'keyword' or secret != other_secret:",
        "Token::Identifier => token.kind",
        "api_key = os.environ['API_KEY']",
        "export GITHUB_TOKEN=$GITHUB_TOKEN",
        'headers = {"Authorization": f"Bearer {access_token}"}',
        'token: "${{ secrets.TOKEN }}"',
        'api_key="<your-key-here>"',
        "max_tokens=100000",
        "Bearer tokens expire.",
        "task-management-system and risk-assessment-notes",
        "https://localhost:8080/a@b",
        f'if pem.startswith("{BEGIN}"):\n    return load(pem)',
    ],
)
def test_ordinary_code_is_spared(code):
    assert mask(code) == code


@pytest.mark.parametrize(
    "unit",
    [
        *("token=", 'token="{', "bearer ", "authorization ", "://a:", "eyJaaaaaaaaa.", "a_", " "),
        *(BEGIN, "curl -u ", "mysql ", "mysql", 'password: "a'),
    ],
)
def test_a_hostile_megabyte_is_got_through(unit):
    """A scan that began again at each repeat would take hours."""
    for opening in ("password=", BEGIN):
        text = opening + unit * (2**19 // len(unit)) + f"(\nsk-{SECRET}"
        assert mask(text).endswith(MASK)


def test_json_is_masked_by_name_and_by_shape_but_keeps_its_counts():
    value = {"Authorization": "abc", "max_tokens": 5, "input": [f"use sk-{SECRET}"]}
    assert mask_json(value) == {"Authorization": MASK, "max_tokens": 5, "input": [f"use {MASK}"]}


def test_nothing_printable_can_drive_a_terminal():
    assert printable("é\n\t\x1b[2J\r\x9b\u202e\ud83d") == "é\n\t\\x1b[2J\\r\\x9b\\u202e\\ud83d"
