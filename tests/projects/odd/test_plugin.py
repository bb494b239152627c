def test_plugin(mocker):
    import six

    assert six.PY3 and mocker.Mock()
