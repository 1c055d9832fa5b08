"""A Django project with every kind of field and relation, for the tests of `corrie.django`."""
