"""Do what a person would in MLflow's pages: pick a sweep's finished trials, compare them, and choose the axes."""

import json
import sys

import browser

with browser.page() as page:
    page.set_default_timeout(60_000)
    page.goto(f"{sys.argv[1]}/#/experiments/1/runs?searchFilter=tags.outcome+%3D+'finished'")
    page.get_by_role("link", name="seed=1").first.wait_for()
    page.get_by_label("Select all runs").first.check()
    page.get_by_role("button", name="Compare", exact=True).click()
    page.wait_for_timeout(5000)
    page.screenshot(path="/tmp/x/a.png"); print(page.locator("main").first.aria_snapshot()[:3500])
