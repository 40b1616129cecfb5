def test_the_findings_page_holds_the_tables_of_its_curves(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "analysis")
    page, drawn = __import__("rebuild_findings").rebuilt()
    assert page == (root / "docs" / "findings.md").read_text(encoding="utf-8")
    assert all(f"]({path})" in page and (root / "docs" / path).exists() for path in drawn)
