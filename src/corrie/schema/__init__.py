"""What a dataset holds: schemas, their text form, and how Python and Arrow types map to them."""
