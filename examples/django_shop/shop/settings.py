"""libpq's variables (PGHOST, PGPORT, PGUSER, PGPASSWORD) say where the database is."""

import os

INSTALLED_APPS = ["shop", "corrie.django"]
MIDDLEWARE = ["corrie.django.Middleware", "django.middleware.csrf.CsrfViewMiddleware"]
CORRIE_MODELS = ["shop.Product", "shop.Brand", "shop.Category", "shop.Tag"]

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ.get("PGDATABASE", "shop"),
        "HOST": os.environ.get("PGHOST", ""),
        "PORT": os.environ.get("PGPORT", ""),
        "CONN_MAX_AGE": 600,
    }
}
SECRET_KEY = os.environ["SHOP_SECRET_KEY"]
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "shop.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
