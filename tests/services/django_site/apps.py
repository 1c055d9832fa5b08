from django.apps import AppConfig


class Site(AppConfig):
    name = "tests.services.django_site"
    label = "site"
