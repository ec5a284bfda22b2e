"""The packages that a study needs, each at the version that took part."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, distribution

from packaging.requirements import Requirement

from termsift.store.environment import LIBRARIES, PACKAGE, recorded
from termsift.study.needs import normal_name

PIN = re.compile(r"[a-z0-9][a-z0-9-]*==[0-9][\w.!+]*", re.ASCII)  # a store may be a stranger's


def requirements(environments: Sequence[Mapping[str, str]], packages: Mapping[str, str]) -> str:
    """Write a requirements.txt.

    What its packages and termsift require is added as it is installed here.

    Args:
        environments: those that computed the results, the latest last.
        packages: the versions that the store's attributes have.
    """
    versions = dict(packages)
    for environment in environments:
        versions |= {name: environment[name] for name in LIBRARIES if name in environment}
        versions |= {name: found.pop() for name, found in recorded([environment], PACKAGE).items()}
    for name, version in _required_by(["termsift", *versions]).items():
        versions.setdefault(name, version)
    pins = (
        f"{name}=={version}" for name, version in sorted(versions.items()) if name != "termsift"
    )
    return "".join(f"{pin}\n" for pin in pins if PIN.fullmatch(pin))


def _required_by(packages: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    while packages:
        if (name := normal_name(packages.pop())) in found:
            continue
        try:
            installed = distribution(name)
        except PackageNotFoundError, ValueError:
            continue
        found[name] = installed.version
        for required in map(Requirement, installed.requires or ()):
            if not required.marker or required.marker.evaluate({"extra": ""}):
                packages.append(required.name)
    return found
