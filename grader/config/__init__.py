"""The rubric's schema, the course secret and packaged resources."""
