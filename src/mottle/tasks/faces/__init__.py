"""Recognising faces in small galleries."""
