from tests.support.browser import faults_when_unfolded
from tests.support.pictures import png


def test_a_picture_is_drawn_and_enlarged_and_nothing_remote_loads(workbench, visit):
    content = [
        {"type": "text", "text": "It came broken."},
        {"type": "image", "base64": png(400, 600), "mime_type": "image/png"},
        {"type": "image", "url": f"{workbench.url}/elsewhere.png"},
    ]
    run = workbench.start_run("chat", {"messages": [{"role": "user", "content": content}]})
    workbench.wait_for_run(run, "completed")
    page, requested = visit(workbench), []
    page.on("request", lambda request: requested.append(request.url))

    page.goto(f"/runs/{run}/")

    picture = page.get_by_role("img", name="Picture")
    assert picture.evaluate("image => [image.naturalWidth, image.height]") == [400, 240]
    page.get_by_label("Enlarge").check()
    assert picture.bounding_box()["height"] > 600
    assert not [url for url in requested if "elsewhere" in url]
    assert faults_when_unfolded(page) == []
