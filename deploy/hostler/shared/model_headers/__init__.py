"""Describes a model from its headers and small files, without reading its weights."""
