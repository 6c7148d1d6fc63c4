"""The floor for `trials`: the same copies and processes, with no record and no clean-up of strays."""

import asyncio
import os
import shutil
import sys
import tempfile


async def shell(script, **options):
    process = await asyncio.create_subprocess_exec(
        "sh", os.path.abspath(script), stdout=asyncio.subprocess.PIPE, **options
    )
    stdout, _ = await process.communicate()
    return stdout


async def trial(places):
    async with places:
        with tempfile.TemporaryDirectory() as parent:
            workspace = shutil.copytree("workspace", f"{parent}/workspace")
            await shell("agent.sh", cwd=workspace)
            assert b"true" in await shell("verify.sh", env=os.environ | {"EVX_WORKSPACE": workspace})


async def trials(count):
    places = asyncio.Semaphore(4)
    await asyncio.gather(*(trial(places) for _ in range(count)))


asyncio.run(trials(int(sys.argv[1])))
