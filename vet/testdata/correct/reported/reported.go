// What an import has been told of is not reported again here.
package reported

import "example.com/machines/faulty/embedded"

var Send = embedded.Send
