"""Administering a store: pins, retention, mirrors and verification."""
