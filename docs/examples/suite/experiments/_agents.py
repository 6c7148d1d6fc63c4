from evx.plugins.suites import Agent, Mcp

GITEA = Mcp(["gitea-mcp"], env=["GITEA_URL", "GITEA_TOKEN"], settings={"FASTMCP_CHECK_FOR_UPDATES": "off"})


def equipped(harness, **more):
    return Agent(harness, **{"skills": ["skills/bug-report"], "mcp": {"gitea": GITEA}} | more)
