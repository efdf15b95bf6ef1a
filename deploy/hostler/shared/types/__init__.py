"""The JSON that a host stores or exchanges with the controller. Types only, so none of it is sent to a host."""
