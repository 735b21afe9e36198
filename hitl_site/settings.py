from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from csp.constants import NONE, SELF
from django.http.request import split_domain_port

import agents
from hitl_site import environment

_PACKAGE = Path(__file__).parent
# A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

# The product

HITL_PRODUCTION = environment.is_production()
HITL_DATA_DIR = environment.data_dir(create=not HITL_PRODUCTION)
HITL_AGENTS = environment.manifest()
HITL_EXAMPLES = environment.flag("HITL_EXAMPLES")
HITL_STARTING_POLICY = (
    Path(agents.__file__).parent / "examples" / "policy.yaml" if HITL_EXAMPLES else None
)
HITL_TIME_LIMIT = environment.time_limit()
HITL_REQUESTS_PER_MINUTE = 12_000
HITL_MCP_SERVERS = environment.path("HITL_MCP_SERVERS")
# How long the gateway keeps a caller waiting, waits for a server's answer, and waits for a tool.
# The first two together stay under the minute that most clients allow.
HITL_MCP_HOLD_SECONDS, HITL_MCP_ANSWER_SECONDS, HITL_MCP_TOOL_SECONDS = 40, 15, 600
# How often an attached server is asked for pauses, how long it has to answer, and how soon what
# it could not take is sent again.
HITL_ATTACHED_LOOK_SECONDS, HITL_ATTACHED_ANSWER_SECONDS, HITL_ATTACHED_RETRY_SECONDS = 1.0, 10, 5
_base_url = environment.base_url()
HITL_BASE_URL = _base_url.geturl()
# `hitl serve` puts its address here, for links where there is no base URL.
HITL_SERVED_AT = environment.text(environment.SERVED_AT)
HITL_CORS_ORIGINS = environment.browser_origins()
HITL_OIDC_ISSUER, HITL_OIDC_CLIENT_ID, HITL_OIDC_CLIENT_SECRET = environment.provider()
HITL_SLACK_API = "https://slack.com/api/"
HITL_MAIL = bool(environment.text("HITL_EMAIL_URL"))
globals().update(environment.mail_settings())

# Django

INSTALLED_APPS = [
    "hitl_site",
    "agents",
    "approvals",
    *(["agents.examples.shop"] if HITL_EXAMPLES else []),
    "approvals.admin.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "axes",
    "django_htmx",
    "template_partials",
]
MIDDLEWARE = [
    "hitl_site.health.HealthMiddleware",
    "hitl_site.proxy.BehindProxyMiddleware",
    "hitl_site.wrong_address.WrongAddressMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "approvals.views.middleware.PageMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "hitl_site.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "template_partials.templatetags.partials",
                "approvals.templatetags.display",
                "approvals.templatetags.markdown",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "approvals.views.middleware.every_page",
                "agents.web.first_steps.first_steps",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
TIME_ZONE = "UTC"
USE_I18N = False
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"safe": {"()": "hitl_site.logs.SafeFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "safe"}},
    "root": {"handlers": ["stderr"], "level": environment.log_level()},
    "loggers": {
        "django.request": {"level": "ERROR"},
        "gunicorn.error": {"handlers": [], "propagate": True},
        # Below this they log addresses, and a chat channel's address is its password.
        **{name: {"level": "WARNING"} for name in ("apprise", "urllib3", "httpx", "httpcore")},
        # These log whole messages, and an upstream server's address.
        **{name: {"level": "CRITICAL"} for name in ("mcp.client", "httpx2", "httpcore2")},
        **{
            name: {"level": "WARNING"}
            for name in ("mcp", "sse_starlette", "slack_bolt", "slack_sdk")
        },
    },
}

# Storage and work

_SQLITE = {
    "ENGINE": "hitl_site.backends.sqlite",
    "NAME": HITL_DATA_DIR / "hitl.sqlite3",
    "OPTIONS": {
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
    },
}
DATABASES = {"default": environment.postgres() if HITL_PRODUCTION else _SQLITE}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "hitl_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
    "process": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
}

# How often a worker says that it is alive, and how many times it may fail to.
HITL_BEAT_SECONDS, HITL_MISSED_BEATS = 1.0, 6
# How long one run may hold up others, by keeping the GIL or blocking their event loop.
HITL_LONGEST_STALL = 20
HITL_CELERY_APP = "hitl_site.celery.app"
HITL_OPINION_CLIENT = (
    "agents.examples.support_desk.offline.reader.send"  # which adds the demo's simulated model
    if HITL_EXAMPLES
    else "agents.opinion_client.send"
)
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_REDIRECT_STDOUTS = False
CELERY_TASK_DEFAULT_QUEUE = "hitl"
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CHANNEL_ERROR_RETRY = True  # as when Redis has become a read-only replica
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True  # it has none, but would warn
CELERY_WORKER_CONCURRENCY = 250
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # a message is only a hint, and is dealt with at once
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, float]
if HITL_PRODUCTION:
    CELERY_BROKER_URL = environment.redis()
    # A request must not wait for a dead Redis: workers also look in the database.
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "max_retries": 0,
        "socket_connect_timeout": 1,
        "socket_timeout": 5,
        "ack_emulation": False,  # a message that is lost need not come again
    }
    CELERY_WORKER_CONSUMER = "hitl_site.worker.consumer:PromptConsumer"
else:
    CELERY_BROKER_URL = "memory://localhost"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.01}

# Security

SECRET_KEY = environment.secret_key(generate_in=None if HITL_PRODUCTION else HITL_DATA_DIR)
HITL_KEY_FILE = None if HITL_PRODUCTION else HITL_DATA_DIR / "encryption_key"
HITL_ENCRYPTION_KEYS = environment.encryption_keys(HITL_KEY_FILE)
_hosts = (split_domain_port(urlsplit(url).netloc)[0] for url in (HITL_BASE_URL, HITL_SERVED_AT))
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, _hosts)]
CSRF_TRUSTED_ORIGINS = [HITL_BASE_URL] if HITL_BASE_URL else []
CSRF_FAILURE_VIEW = "approvals.views.errors.csrf_failure"
if _base_url.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = _base_url.netloc
    SECURE_HSTS_SECONDS = 30 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "hitl_session", "hitl_csrf"
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}
AUTH_USER_MODEL = "approvals.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
] + [
    {
        "NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator",
        "OPTIONS": {"max_similarity": 0.9},
    },
    {"NAME": "approvals.views.account.throttle.EndLockOut"},
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "approvals.views.account.throttle.counted_name"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = False
# It stores the form of a failed attempt, all but `password` and these.
AXES_SENSITIVE_PARAMETERS = ["current_password", "new_password1", "new_password2"]
AXES_LOCKOUT_CALLABLE = "approvals.views.account.throttle.keep_response"
PASSWORD_RESET_TIMEOUT = 3_600
LOGIN_URL = LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "queue"
_SIGNING_IN = "approvals.accounts.signing_in"
ACCOUNT_ADAPTER = f"{_SIGNING_IN}.adapters.AccountAdapter"
ACCOUNT_AUTHENTICATED_LOGIN_REDIRECTS = False  # some changes ask for a new login
ACCOUNT_EMAIL_VERIFICATION = "none"
# The first counts by network address, which a proxy makes the same for all. The other is for codes.
ACCOUNT_RATE_LIMITS = {"login": None, "login_failed": "5/15m/key"}
ACCOUNT_SESSION_REMEMBER = True
MFA_ADAPTER = f"{_SIGNING_IN}.adapters.SecondFactorAdapter"
MFA_FORMS = {"activate_totp": "approvals.views.account.second_factor.AddAppForm"}
MFA_RECOVERY_CODES_SHOW_ONCE = True
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_TOTP_ISSUER = "HITL Review"
MFA_TOTP_TOLERANCE = 1
SOCIALACCOUNT_ADAPTER = f"{_SIGNING_IN}.oidc.ProviderAdapter"
SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"provider_class": f"{_SIGNING_IN}.oidc.Provider"}}
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10
