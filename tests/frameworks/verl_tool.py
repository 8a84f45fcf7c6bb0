"""In a file of its own, because verl loads the reward's file again and again, and a tool registers only once."""

from verl.tools.function_tool import function_tool


@function_tool("add")
def add(a: int, b: int) -> str:
    """Adds two numbers.

    Args:
        a: The first.
        b: The second.
    """
    return str(a + b)
