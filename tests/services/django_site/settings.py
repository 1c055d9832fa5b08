"""SITE_DATABASE is the JSON of a database's settings. The default is SQLite."""

import json
import os

SECRET_KEY = "dummy"
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "tests.services.django_site.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "Europe/Oslo"
MEDIA_URL = "/media/"
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates"}]
DATABASES = {
    "default": json.loads(os.environ.get("SITE_DATABASE", "null"))
    or {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
}
IS_POSTGRES = "postgres" in DATABASES["default"]["ENGINE"]
if "mysql" in DATABASES["default"]["ENGINE"]:
    import pymysql

    pymysql.install_as_MySQLdb()

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    *["django.contrib.postgres"] * IS_POSTGRES,
    "corrie.django",
    "tests.services.django_site.apps.Site",
]
MIGRATION_MODULES = {"auth": None, "contenttypes": None}
MIDDLEWARE = ["corrie.django.Middleware"]
CORRIE_MODELS = {
    "auth.User": {},
    "site.Brand": {"where": "name NOT LIKE 'hidden%'"},
    "site.Category": {},
    "site.Product": {"exclude": ["cost"]},
    "site.Book": {},
    "site.Novel": {},
    "site.Manual": {},
    "site.Tag": {},
    "site.Shop": {},
    "site.Price": {},
    "site.Sample": {},
}
