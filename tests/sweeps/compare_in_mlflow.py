"""Do what a person would in MLflow's pages: open a sweep, compare its finished trials, and plot their dev score."""

import json
import sys

import browser

with browser.page() as page:
    page.set_default_timeout(60_000)
    page.goto(f"{sys.argv[1]}/#/experiments/1/runs?searchFilter=tags.outcome+%3D+'finished'")
    page.locator(".ag-row [col-id*='Run Name'] button").first.click()
    page.get_by_role("link", name="seed=1").first.wait_for()
    for row in page.locator(".ag-pinned-left-cols-container .ag-row", has_text="seed=1").all():
        row.get_by_role("checkbox").first.check()
    page.get_by_role("button", name="Compare", exact=True).click()
    plot = page.get_by_role("tabpanel", name="Parallel Coordinates Plot")
    plot.get_by_role("combobox").last.fill("dev/chrF/mean", force=True)
    page.get_by_title("dev/chrF/mean", exact=True).last.click()
    plot.locator(".axis-title", has_text="dev/chrF/mean").wait_for()
    page.keyboard.press("Escape")
    page.screenshot(path="comparison.png")
    seen = {
        "heading": page.get_by_role("heading", name="Comparing").text_content(),
        "names": page.get_by_role("row", name="Run Name:").text_content(),
        "axes": plot.locator(".axis-title").all_text_contents(),
        "plot": plot.text_content(),
    }
    print(json.dumps(seen))
