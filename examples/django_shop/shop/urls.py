from django.urls import path

from shop import views

urlpatterns = [
    path("", views.catalog, name="home"),
    path("categories/<int:pk>", views.catalog, name="category"),
    path("products/<int:pk>", views.product, name="product"),
    path("products/<int:pk>/buy", views.buy, name="buy"),
]
