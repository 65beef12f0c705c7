"""Gymnasium environment ids, as rubrics and notebooks write them."""

from gymnasium.envs import registration


def resolve_environment_id(environment_id: str) -> str:
    """Replace a retired version, such as "Taxi-v3", with the environment's current one."""
    if environment_id in registration.registry or ":" in environment_id:
        return environment_id
    namespace, name, _ = registration.parse_env_id(environment_id)
    version = registration.find_highest_version(namespace, name)
    return environment_id if version is None else registration.get_env_id(namespace, name, version)
