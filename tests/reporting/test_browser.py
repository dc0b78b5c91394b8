import pytest


@pytest.mark.parametrize("width", [1200, 375])
def test_the_page_loads_by_itself_and_fits(browser, crowded, tmp_path, width):
    crowded.save(path := tmp_path / "report.html")
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    events = {name: [] for name in ("console", "pageerror", "dialog", "request")}
    for name, found in events.items():
        page.on(name, lambda event, found=found: found.append(event))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")

    fetched = [r.url for r in events.pop("request") if not r.url.startswith("data:")]
    assert fetched == [path.as_uri()]
    assert not any(events.values())
    sizes = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(sizes) >= 8
    assert min(sizes) > 500
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("h1").inner_text() == crowded.title
    assert page.locator("h1").bounding_box()["y"] < 200
    assert page.evaluate("document.documentElement.scrollHeight") < 12_000


def test_inline_it_leaves_the_notebook_alone(browser, crowded):
    page = browser.new_page(offline=True)
    host = "<div id=host><h1>a</h1><h2>b</h2><p><b>c</b></p><table><tr><td>d</table></div>"
    styles = """[document.body, ...document.querySelectorAll('#host *')].map(element => {
        const style = getComputedStyle(element);
        return ['color', 'font', 'margin', 'padding', 'background'].map(name => style[name]);
    })"""
    page.set_content(host)
    before = page.evaluate(styles)
    page.set_content(host + crowded._repr_html_())
    assert page.evaluate(styles) == before
    assert page.evaluate("getComputedStyle(document.querySelector('header h1')).fontSize") == "30px"
    rules = "[...document.styleSheets[0].cssRules].flatMap(r => r.media ? [...r.cssRules] : r)"
    selectors = ",".join(page.evaluate(f"{rules}.map(rule => rule.selectorText)")).split(",")
    assert all(selector.strip().startswith(".bb-report") for selector in selectors)
