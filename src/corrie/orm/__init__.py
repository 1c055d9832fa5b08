"""What `corrie.django` and `corrie.sqlalchemy` share. Nothing here imports either ORM.

An adapter describes its models (`description`). A `Selection` decides which columns and rows of
them are replicated, and a `Reader` for each model makes records from a state's rows. A `Replica`
holds those, and gives each request or task one state. `Requests` carries positions in a cookie.
"""
