from grader.evaluation.comments import count_own_comments, hash_comment


def test_only_a_students_own_prose_counts_as_comments():
    source = '''
def f():
    """Train the agent."""
    # Given by the course!
    # model.fit(x, y)
    # loss = 0
    print("# not a comment")  # Show progress
    # show progress
    # ---------
'''
    assert count_own_comments([source], {hash_comment("given by the course")}) == 2
