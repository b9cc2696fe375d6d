"""Click commands that print the result of their callback, and whose help has sections."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import click


class OptionGroup(NamedTuple):
    """Options that commands accept together, and that `--help` lists under `title`."""

    title: str
    options: Sequence[click.Option]


class Command(click.Command):
    """A command whose callback returns the `Result` to print, or None.

    The options of `groups` are appended to its parameters. The context's `obj` is a `Terminal`.
    """

    def __init__(self, *, groups: Sequence[OptionGroup] = (), **settings: Any) -> None:
        super().__init__(no_args_is_help=True, **settings)
        self._titles = {option: group.title for group in groups for option in group.options}
        self.params = [*self.params, *self._titles]

    def invoke(self, ctx: click.Context) -> None:
        ctx.obj.parameters = self.params
        if (result := super().invoke(ctx)) is not None:
            ctx.obj.print_result(result, ctx.params["as_json"])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(self._titles.get(option, "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=24)


class Group(click.Group):
    """A group whose help lists its commands in `sections`, {title: commands}."""

    def __init__(self, *, sections: Mapping[str, Sequence[click.Command]], **settings: Any) -> None:
        commands = [command for section in sections.values() for command in section]
        super().__init__(commands=commands, **settings)
        self._sections = sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self._sections.items():
            with formatter.section(title):
                formatter.write_dl([(str(c.name), c.get_short_help_str(100)) for c in commands])
