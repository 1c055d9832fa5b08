"""Looking after a store: pins, retention, mirrors and verification."""
