from grader.execution.sandbox_checks import check_protections
from grader.sandbox.backend import SandboxBackend


def test_no_protection_is_enforced_when_unconfined():
    protections = check_protections(SandboxBackend.select(confined=False))
    assert [protection for protection in protections if protection.is_enforced] == []
