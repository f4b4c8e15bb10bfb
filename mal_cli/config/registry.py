"""The base class of methods (rewards, policies, optimisers and learners), and their registries."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from .source import Source
from .validators import Choice, ChoiceOrFunction


@dataclass(frozen=True)
class Method:
    """An algorithm that a setting selects by `name`.

    Its fields, declared with `parameter`, become settings of its domain. `--help` imports every
    method's module, so import NumPy and kernels inside the functions that use them.
    """

    name: ClassVar[str]
    # Increment this when the method's results change for the same settings and seed.
    version: ClassVar[int] = 1

    @classmethod
    def from_settings(cls, settings: object) -> Self:
        """Return an instance whose fields are copied from the same attributes of `settings`."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: getattr(settings, name) for name in names})

    @classmethod
    def get_version(cls, settings: Any) -> int:
        """Return the results version for `settings`. Override it if a change affects only some."""
        return cls.version

    def find_unused_parameters(self) -> dict[str, str]:
        """Return {name: reason} for the fields that the values of its other fields disable."""
        return {}


M = TypeVar("M", bound=Method)


class Registry(Generic[M]):
    """The methods that one setting selects from.

    Args:
        setting_name: The setting whose value is a method's name.
        built_in_classes: The built-in methods.
        user_function_class: The method that wraps a user-defined function; None if the setting
            accepts only built-in names.
    """

    def __init__(
        self,
        setting_name: str,
        *built_in_classes: type[M],
        user_function_class: type[M] | None = None,
    ) -> None:
        self.setting_name = setting_name
        self.method_classes = {method_class.name: method_class for method_class in built_in_classes}
        self.validator = (
            ChoiceOrFunction(*self.method_classes)
            if user_function_class
            else Choice(*self.method_classes)
        )
        self._user_function_class = user_function_class
        self._method_names_by_parameter: dict[str, list[str]] = {}
        for method_class in built_in_classes:
            for field in dataclasses.fields(method_class):
                self._method_names_by_parameter.setdefault(field.name, []).append(method_class.name)

    def get_method_class(self, value: object) -> type[M]:
        """Return the class for the setting's `value`: a built-in name or a function's `Source`."""
        if isinstance(value, str) or self._user_function_class is None:
            return self.method_classes[str(value)]
        return self._user_function_class

    def get_parameter_fields(self) -> dict[str, "dataclasses.Field[Any]"]:
        """Return the dataclass fields of all built-in methods, by name."""
        return {
            field.name: field
            for method_class in self.method_classes.values()
            for field in dataclasses.fields(method_class)
        }

    def find_unused_parameters(self, value: object, settings: object) -> dict[str, str]:
        """Return {name: reason} for the parameters that method `value` ignores under `settings`.

        A user-defined function is assumed to read the parameters of every built-in method.
        """
        reasons = {
            name: f"it is for --{self.setting_name} {', '.join(method_names)}"
            for name, method_names in self._method_names_by_parameter.items()
            if not isinstance(value, Source) and value not in method_names
        }
        return (
            reasons | self.get_method_class(value).from_settings(settings).find_unused_parameters()
        )
