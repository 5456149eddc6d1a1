"""Patches that follow PyTorch's functions. A fault in one is Assay's, and never reaches the compiler."""

import inspect
import pkgutil
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from assay.adapter.private_names import missing_among
from assay.ir.gap import Gap, Reason, gap_from

# A hook takes the function's arguments, and yields once, while the function runs. It is then sent the result,
# or has the exception thrown in. If it returns anything, that replaces the result.
Following = Generator[None, Any, Any]
Hook = Callable[..., Following]


class HookSet:
    """Hooks that are of no use unless all of them work."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self.trouble: Gap | None = None

    def hooks(self) -> Mapping[str, Hook]:
        """By the dotted name of the function."""
        raise NotImplementedError

    @contextmanager
    def installed(self) -> Iterator[None]:
        hooks = self.hooks()
        if missing := missing_among(hooks):
            self.trouble = Gap(Reason.HOOK_MISSING, self._subject, f"it has no {', '.join(missing)}")
        with ExitStack() as stack:
            for path, hook in {} if missing else hooks.items():
                home, _, name = path.rpartition(".")
                owner = pkgutil.resolve_name(home)
                patched: Any = self._around(getattr(owner, name), hook)
                if isinstance(inspect.getattr_static(owner, name), staticmethod):
                    patched = staticmethod(patched)
                stack.enter_context(mock.patch.object(owner, name, patched))
            yield

    def _advance(self, step: Callable[[], Any], passing: BaseException | None = None) -> Any:
        try:
            step()
        except StopIteration as stop:
            return stop.value
        except Exception as error:
            if error is not passing:
                self.trouble = self.trouble or gap_from(error, self._subject)
        return None

    def _around(self, original: Callable[..., Any], hook: Hook) -> Callable[..., Any]:
        def following(*args: Any, **kwargs: Any) -> Following:
            return (yield from hook(*args, **kwargs))  # so that even a changed signature is guarded

        def patched(*args: Any, **kwargs: Any) -> Any:
            steps = following(*args, **kwargs)
            self._advance(steps.__next__)
            try:
                result = original(*args, **kwargs)
            except Exception as error:
                self._advance(lambda: steps.throw(error), error)  # noqa: F821
                raise
            replacement = self._advance(lambda: steps.send(result))
            return result if replacement is None else replacement

        return patched
